"""The values that all parts pass around: errors, settings, times, frames and HMMs."""
