"""A primal-dual interior-point method for convex programs that are sums of terms."""
