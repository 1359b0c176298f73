"""The linear noise approximation over plain memory: moment equations, steady states and the Kalman filter."""
