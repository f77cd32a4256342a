"""The filters behind FABC's 41 features."""
