"""Which packages change, and to what: from the steps that faults ask for to a draft."""
