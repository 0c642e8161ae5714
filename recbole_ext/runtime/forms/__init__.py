"""The forms that models are compiled to. A stored model names its forms by module and class."""
