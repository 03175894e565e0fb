"""The programs, which know nothing of cann_ops. Each returns a step that gives arrays.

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


def brain(step=1):
    return np.ascontiguousarray(template().get_fdata(dtype=np.float32)[::step])


def smooth_noise(*shape):
    """Channels of blobs, each about 16 voxels wide."""
    from scipy.ndimage import zoom

    coarse = np.random.default_rng(0).standard_normal((shape[0], *[n // 16 + 2 for n in shape[1:]]))
    factors = np.divide(shape[1:], coarse.shape[1:])
    return np.stack([zoom(c, factors, order=1).astype(np.float16) for c in coarse])


def nnunet_plans(spacing, classes):
    """The managers of plans and of a configuration, with the default resampling; a dataset."""
    from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

    configuration = {
        "spacing": spacing,
        "normalization_schemes": ["ZScoreNormalization"],
        "use_mask_for_norm": [False],
        "architecture": {},
    }
    for name, order in ("data", 3), ("seg", 1), ("probabilities", 1):
        options = {"is_seg": name == "seg", "order": order, "order_z": 0, "force_separate_z": None}
        configuration[f"resampling_fn_{name}"] = "resample_data_or_seg_to_shape"
        configuration[f"resampling_fn_{name}_kwargs"] = options
    plans = dict.fromkeys(["transpose_forward", "transpose_backward"], (0, 1, 2))
    plans["foreground_intensity_properties_per_channel"] = {"0": {}}
    manager = PlansManager(plans | {"configurations": {"3d": configuration}})
    dataset = {"labels": {"background": 0} | {f"organ {n}": n for n in range(1, classes)}}
    return manager, manager.get_configuration("3d"), dataset


def preprocessing(step, spacing, target):
    from nnunetv2.preprocessing.preprocessors.default_preprocessor import DefaultPreprocessor

    scan = brain(step)[None, : 190 // step] + 1  # Nothing is cropped away.
    labels = smooth_noise(25, *scan.shape[1:]).argmax(0).astype(np.int8)[None]
    run, settings = DefaultPreprocessor(False).run_case_npy, nnunet_plans(target, 25)
    return lambda: run(scan, labels, {"spacing": spacing}, *settings)[:2]


def nnunet_preprocessing():
    """nnU-Net's run_case_npy: 95x233x189 with 25 labels, from (2, 1, 1) to 1.5 mm"""
    return preprocessing(2, [2, 1, 1], [1.5] * 3)


def nnunet_separate_z():
    """The same for 38x233x189, from (5, 1, 1) to (4, 0.8, 0.8), slice by slice"""
    return preprocessing(5, [5, 1, 1], [4, 0.8, 0.8])


def nnunet_export():
    """nnU-Net's export of 25 float16 logits of 63x116x98, to labels of 63x233x197"""
    import torch
    from nnunetv2.inference import export_prediction

    logits, shape = torch.from_numpy(smooth_noise(25, 63, 116, 98)), (63, 233, 197)
    plans, configuration, dataset = nnunet_plans([3, 2, 2], 25)
    properties = {
        "spacing": [3, 1, 1],
        "shape_before_cropping": shape,
        "shape_after_cropping_and_before_resampling": shape,
        "bbox_used_for_cropping": [[0, n] for n in shape],
    }
    export = export_prediction.convert_predicted_logits_to_segmentation_with_correct_shape
    labels = plans.get_label_manager(dataset)
    return lambda: export(logits, plans, configuration, labels, properties)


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


def monai_resized():
    """MONAI's Resized of that template and its labels to 128x128x128, by area and nearest"""
    from monai.transforms import Resized

    case = {"image": brain()[None], "label": (brain()[None] * 8).round()}
    resized = Resized(list(case), (128, 128, 128), mode=["area", "nearest"])
    return lambda: tuple(each.numpy() for each in resized(case).values())


def monai_zoom():
    """MONAI's RandZoom of that template, trilinear"""
    from monai.transforms import RandZoom

    scan, zoom = brain()[None], RandZoom(1, 0.8, 1.2, "trilinear")
    return lambda: zoom.set_random_state(0)(scan).numpy()


def skimage_resize():
    """scikit-image's resize, 1411x1411 RGB to 512x512"""
    from skimage import data, transform

    image = data.retina()
    return lambda: transform.resize(image, (512, 512))


def skimage_pyramid():
    """scikit-image's pyramid_gaussian of that image"""
    from skimage import data, transform

    image = data.retina()
    return lambda: tuple(transform.pyramid_gaussian(image, 4, channel_axis=-1))


def skimage_volume():
    """scikit-image's resize of the template to 128x128x128"""
    from skimage import transform

    scan = brain()
    return lambda: transform.resize(scan, (128, 128, 128))


def crops(prepare):
    import torch
    from skimage import data
    from torchvision.transforms import v2

    photographs = [prepare(load()) for load in (data.astronaut, data.coffee, data.chelsea)] * 20
    crop = v2.RandomResizedCrop(224)

    def step():
        torch.manual_seed(0)
        return tuple(map(crop, photographs))

    return step


def pillow_crops():
    """torchvision's RandomResizedCrop(224) on 60 Pillow photographs"""
    from PIL import Image

    return crops(Image.fromarray)


def tensor_crops():
    """The same on uint8 tensors"""
    import torch

    return crops(lambda array: torch.from_numpy(array).permute(2, 0, 1))


def segformer():
    """transformers' SegFormer-B0, 150 classes, random weights, with its labels at 872x1000"""
    import torch
    import transformers as hf

    torch.manual_seed(0)
    model = hf.SegformerForSemanticSegmentation(hf.SegformerConfig(num_labels=150)).eval()
    image = torch.randn(1, 3, 512, 512)
    labels = hf.SegformerImageProcessor().post_process_semantic_segmentation

    return torch.inference_mode()(lambda: labels(model(image), [(872, 1000)])[0].numpy())


def lanczos():
    """Pillow's Lanczos resize, 3000x4000 RGB to 768x1024"""
    from PIL import Image

    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (3000, 4000, 3), np.uint8))
    return lambda: image.resize((1024, 768), Image.Resampling.LANCZOS)


def trilinear():
    """PyTorch's trilinear interpolate of 1x8x48x48x48, by 2"""
    import torch

    x = torch.from_numpy(np.random.default_rng(0).random((1, 8, 48, 48, 48), np.float32))
    return lambda: torch.nn.functional.interpolate(x, scale_factor=2, mode="trilinear")


def gaussian():
    """SciPy's gaussian_filter of the template in float32, at sigma 2"""
    from scipy.ndimage import gaussian_filter

    scan = brain()
    return lambda: gaussian_filter(scan, 2)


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


_ALL = [
    *[nnunet, nnunet_preprocessing, nnunet_separate_z, nnunet_export, nilearn],
    *[monai, monai_resized, monai_zoom, skimage_resize, skimage_pyramid, skimage_volume],
    *[pillow_crops, tensor_crops, segformer, deformable_detr, rt_detr, raft],
    *[lanczos, trilinear, gaussian],
]
PROGRAMS = {program.__name__.replace("_", "-"): program for program in _ALL}


def main(name, repeats, file):
    step, times = PROGRAMS[name](), []
    for _ in range(int(repeats)):
        start = time.perf_counter()
        result = step()
        times.append(time.perf_counter() - start)
    np.savez(file, *result if isinstance(result, tuple) else [result], seconds=min(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
