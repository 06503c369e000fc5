"""The claims of Malick's slides on regularised Wasserstein DRO."""
