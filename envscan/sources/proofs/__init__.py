"""What is learned by running the target's code, in a throwaway child."""
