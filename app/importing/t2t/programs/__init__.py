"""tensor2tensor's command lines, translated to Lockstep's commands."""
