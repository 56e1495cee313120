"""What a site does for each operation.

A handler takes the run's state, the request, its payload and the policy, and returns the reply and
its payload. The gate then decides whether they may leave.
"""
