"""From sequences to the context that least contradicts Center, and to its answer."""
