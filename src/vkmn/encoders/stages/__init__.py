"""The encoders' `nn.Module`s, each of which becomes one inference graph. They import PyTorch."""
