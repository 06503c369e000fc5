"""The worst case of any function on a box: global maximisation and adaptive quadrature."""
