"""Ranges for any model's predictions, from the errors that it has made."""

from lltk.calibration.calibrator import Calibrator as Calibrator
