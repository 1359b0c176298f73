"""One map of a function over items, in local worker processes or on a Dask cluster.

maps       the map itself, and what it asks of a function
pool       keeps local workers, and the large objects that they share, from one map to the next
processes  starts and stops those workers
cluster    the same map on Dask
cores      how many cores may be used, and the limit on the threads of linear algebra
"""

from genelang.parallel.cores import cores, use_cores
from genelang.parallel.maps import as_finished, parallel_map
from genelang.parallel.pool import cores_for, interleaved, worker_pool

__all__ = ["as_finished", "cores", "cores_for", "interleaved", "parallel_map", "use_cores", "worker_pool"]
