"""From bins to a card: selection, the two fitters, points, reasons and reject inference."""
