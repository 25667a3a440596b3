"""What the user reads in the terminal. Text from users is never taken for markup."""
