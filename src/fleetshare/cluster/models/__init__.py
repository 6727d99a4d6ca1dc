"""GPU models: which nodes have which, and what that makes of a pod."""
