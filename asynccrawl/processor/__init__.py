"""Running the user's processor: on threads, on processes, on a caller's executor, or on the loop."""
