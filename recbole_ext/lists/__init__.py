"""The parts from which rating models make their lists. They are solved in closed form, on the CPU."""
