"""The ranking engine behind Blend: signals, one hold-out and one learnt blend. It knows no model."""
