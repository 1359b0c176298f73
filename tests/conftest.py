import signal

# A shell that starts the tests in the background has them ignore SIGINT, and the tests of Ctrl-C need to hear it.
signal.signal(signal.SIGINT, signal.default_int_handler)
