"""Fetal echocardiography: 14 structures in two views, with one model."""
