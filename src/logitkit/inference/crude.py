from logitkit.inference.refitting import crude_fit

__all__ = ["crude_fit"]
