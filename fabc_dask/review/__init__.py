"""The local web application in which a person finds, checks and corrects photographs."""
