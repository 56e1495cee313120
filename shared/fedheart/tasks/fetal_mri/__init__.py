"""Fetal cardiac vessels and aortic arch anomalies in 3D black-blood MRI."""
