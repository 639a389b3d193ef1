// The PDF's theme is ledgerbook's own, with whatever you set here laid over it.
// #show table: set text(size: 8pt)
