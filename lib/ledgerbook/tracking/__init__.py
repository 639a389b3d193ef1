"""What a step or a job depends on, and the keys of jobs. Private."""
