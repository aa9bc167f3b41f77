"""Reading and writing local files safely, for the actions of any service."""
