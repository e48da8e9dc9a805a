"""The flagfiles that ship with Lockstep."""
