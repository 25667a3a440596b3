"""The command line. Text from users is never treated as markup."""
