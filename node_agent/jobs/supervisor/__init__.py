"""What runs beside a job, for as long as the job lives."""
