"""Small, exact counts that add. All of it runs on executors, so it needs only numpy and pyarrow."""
