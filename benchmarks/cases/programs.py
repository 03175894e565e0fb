"""The programs, which know nothing of cann_ops. Each returns a step that gives an array.

``python -m benchmarks.cases.programs NAME REPEATS FILE`` saves one's result and best time.
"""

import sys
import time

import numpy as np


def template():
    from nilearn.datasets import load_mni152_template

    return load_mni152_template(resolution=1)


def nnunet():
    """nnU-Net's resample_data_or_seg_to_shape, order 3, 96x128x144 to 120x160x180"""
    from nnunetv2.preprocessing.resampling.default_resampling import resample_data_or_seg_to_shape

    scan = np.random.default_rng(0).standard_normal((1, 96, 128, 144), np.float32)
    return lambda: resample_data_or_seg_to_shape(
        scan, (120, 160, 180), [1.25] * 3, [1] * 3, order=3
    )


def nilearn():
    """nilearn's resample_img, the 1 mm template onto an oblique 1.3 mm grid"""
    from nilearn.image import resample_img
    from scipy.spatial.transform import Rotation

    image, shape, affine = template(), (152, 180, 146), np.eye(4)
    affine[:3, :3] = 1.3 * Rotation.from_euler("xyz", [10, 5, 15], degrees=True).as_matrix()
    centre = image.affine[:3] @ [*(np.array(image.shape) - 1) / 2, 1]
    affine[:3, 3] = centre - affine[:3, :3] @ (np.array(shape) - 1) / 2
    return lambda: np.asarray(resample_img(image, affine, shape).dataobj)


def monai():
    """MONAI's Spacing((1.5, 0.8, 0.8)) on that template"""
    from monai.data import MetaTensor
    from monai.transforms import Spacing

    image, spacing = template(), Spacing((1.5, 0.8, 0.8))
    scan = MetaTensor(np.ascontiguousarray(image.dataobj, np.float32)[None], affine=image.affine)
    return lambda: spacing(scan).numpy()


def deformable_detr():
    """transformers' Deformable DETR, ResNet-50, 512x512, random weights"""
    import torch
    from transformers import DeformableDetrConfig, DeformableDetrForObjectDetection, ResNetConfig

    torch.manual_seed(0)
    config = DeformableDetrConfig(backbone_config=ResNetConfig(out_indices=[2, 3, 4]))
    model, image = DeformableDetrForObjectDetection(config).eval(), torch.randn(1, 3, 512, 512)
    return torch.inference_mode()(lambda: model(image).last_hidden_state.numpy())


def rt_detr():
    """transformers' RT-DETR, ResNet-50, 640x640, random weights"""
    import torch
    from transformers import RTDetrConfig, RTDetrForObjectDetection

    torch.manual_seed(0)
    model, image = RTDetrForObjectDetection(RTDetrConfig()).eval(), torch.randn(1, 3, 640, 640)
    return torch.inference_mode()(lambda: model(image).last_hidden_state.numpy())


def raft():
    """torchvision's small RAFT, 256x384, random weights"""
    import torch
    from torchvision.models.optical_flow import raft_small

    torch.manual_seed(0)
    model, frames = raft_small().eval(), torch.rand(2, 1, 3, 256, 384)
    return torch.inference_mode()(lambda: model(*frames)[-1].numpy())


PROGRAMS = {
    "nnunet": nnunet,
    "nilearn": nilearn,
    "monai": monai,
    "deformable-detr": deformable_detr,
    "rt-detr": rt_detr,
    "raft": raft,
}


def main(name, repeats, file):
    step, times = PROGRAMS[name](), []
    for _ in range(int(repeats)):
        start = time.perf_counter()
        result = step()
        times.append(time.perf_counter() - start)
    np.savez(file, result=result, seconds=min(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
