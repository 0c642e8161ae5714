"""Many runs: comparing models, and tuning one."""
