"""FLARE's filters. Its 8- and 4-bit ones ask for a GPU, so without one they run on the CPU."""

import torch
from nvflare.app_opt.pt.quantization.dequantizer import ModelDequantizer
from nvflare.app_opt.pt.quantization.quantizer import ModelQuantizer

if not torch.cuda.is_available():
    torch.Tensor.cuda = lambda tensor: tensor


class Quantizer(ModelQuantizer):
    pass


class Dequantizer(ModelDequantizer):
    pass
