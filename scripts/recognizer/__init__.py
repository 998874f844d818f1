"""Fitting the weights of `vkmn.linking.visual.recognizer`."""
