"""Times the CUDA back end against a device-to-device copy and PyTorch. It needs PyTorch alone."""
