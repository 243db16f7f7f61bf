"""A zoo of models as people export them: how each is made, and how it is called."""
