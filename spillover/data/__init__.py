"""Finding, labelling and decoding images."""
