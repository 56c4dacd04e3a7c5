"""`OneClassGP`: screening, time order, the fit and its threshold."""
