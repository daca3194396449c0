"""A fitted model's rules, and every form in which they are applied or exported."""
