"""Problems that no span reports. An insight and an evaluator's rule find each by the same function."""
