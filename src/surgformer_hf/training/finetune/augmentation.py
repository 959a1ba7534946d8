"""The paper's augmentation, from torchvision's operations. Every draw is made once for all frames of a clip."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample, one_hot
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

from ...model import SurgformerVideoProcessor
from .arguments import AugmentationArguments

_GREY = 128


def _warp(
    clip: Tensor, angle: float = 0, shift: tuple[float, float] = (0, 0), shear: tuple[float, float] = (0, 0)
) -> Tensor:
    """Bicubic, with grey fill. torchvision's `affine` offers tensors no more than bilinear, so the grid is ours."""
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    # Coordinates run from -1 to 1, so a shift by a share of the side counts twice.
    matrix = torch.tensor([[[cos, sin + shear[0], 2 * shift[0]], [shear[1] - sin, cos, 2 * shift[1]]]])
    device = "cpu" if clip.device.type == "mps" else clip.device  # Apple's GPUs lack the bicubic mode.
    planes = clip.flatten(0, 1)[None].to(device).float() - _GREY
    grid = affine_grid(matrix.to(device), [1, 1, *clip.shape[-2:]], align_corners=False)
    warped = grid_sample(planes, grid, mode="bicubic", align_corners=False)
    return (warped + _GREY).round_().clamp_(0, 255).to(clip.device, torch.uint8).view(clip.shape)


# RandAugment's operations on a uint8 clip. A strength of ±1 is magnitude 10; the sign is drawn at random.
OPERATIONS: dict[str, Callable[[Tensor, float], Tensor]] = {
    "autocontrast": lambda clip, _: F.autocontrast(clip),
    "equalize": lambda clip, _: F.equalize(clip),
    "invert": lambda clip, _: F.invert(clip),
    "posterize": lambda clip, strength: F.posterize(clip, 4 - int(4 * abs(strength))),
    "solarize": lambda clip, strength: F.solarize(clip, min(256 - int(256 * abs(strength)), 255)),
    "solarize_add": lambda clip, strength: torch.where(clip < _GREY, clip + int(110 * abs(strength)), clip),
    "colour": lambda clip, strength: F.adjust_saturation(clip, 1 + 0.9 * strength),
    "contrast": lambda clip, strength: F.adjust_contrast(clip, 1 + 0.9 * strength),
    "brightness": lambda clip, strength: F.adjust_brightness(clip, 1 + 0.9 * strength),
    "sharpness": lambda clip, strength: F.adjust_sharpness(clip, 1 + 0.9 * strength),
    "rotate": lambda clip, strength: _warp(clip, angle=30 * strength),
    "shear_x": lambda clip, strength: _warp(clip, shear=(0.3 * strength, 0)),
    "shear_y": lambda clip, strength: _warp(clip, shear=(0, 0.3 * strength)),
    "translate_x": lambda clip, strength: _warp(clip, shift=(0.45 * strength, 0)),
    "translate_y": lambda clip, strength: _warp(clip, shift=(0, 0.45 * strength)),
}


class ClipAugmentation:
    """Turns a batch of clips and phase ids into normalised clips and soft labels, on the clips' device.

    It draws from torch's global generators, which the trainer seeds for each batch.
    """

    def __init__(
        self, settings: AugmentationArguments, processor: SurgformerVideoProcessor, num_phases: int, smoothing: float
    ) -> None:
        self.settings, self.processor, self.num_phases, self.smoothing = settings, processor, num_phases, smoothing
        size = (processor.size["height"], processor.size["width"])
        crop = v2.RandomResizedCrop(size, scale=(settings.min_crop_area, 1), antialias=False)
        self.crop_flip_erase = v2.Compose(
            [
                crop if settings.min_crop_area < 1 else v2.Identity(),
                v2.RandomHorizontalFlip(settings.flip_probability),
                v2.RandomErasing(settings.erase_probability, value="random"),
            ]
        )
        mixers = [(v2.MixUp, settings.mixup_alpha), (v2.CutMix, settings.cutmix_alpha)]
        self.mixers = [mixer(alpha=alpha) for mixer, alpha in mixers if alpha > 0 and settings.augment]

    def __call__(self, clips: Tensor, labels: Tensor, *further_targets: Tensor) -> tuple[Tensor, ...]:
        """The clips, the soft labels and the further targets, which are floats and are mixed as the labels are."""
        soft_labels = one_hot(labels, self.num_phases) * (1 - self.smoothing) + self.smoothing / self.num_phases
        targets = [soft_labels, *further_targets]
        if not self.settings.augment:
            return normalized(clips, self.processor), *targets
        frames = (self.processor.normalize_frames(self._rand_augment(clip)) for clip in self._as_uint8(clips))
        clips = torch.stack([self.crop_flip_erase(clip) for clip in frames])
        if self.mixers:
            rows = [target.reshape(len(clips), -1) for target in targets]
            clips, mixed = v2.RandomChoice(self.mixers)(tv_tensors.Video(clips), torch.cat(rows, dim=1))
            parts = mixed.split([row.shape[1] for row in rows], dim=1)
            targets = [part.reshape_as(target) for part, target in zip(parts, targets, strict=True)]
        return clips.as_subclass(Tensor), *targets

    def _as_uint8(self, clips: Tensor) -> Tensor:
        """RandAugment works on grey levels, so clips that come normalised are taken back to those."""
        if not clips.is_floating_point():
            return clips
        mean, std = (values.to(clips.device)[:, None, None] for values in self.processor.normalization)
        return (clips * std + mean).round().clamp(0, 255).to(torch.uint8)

    def _rand_augment(self, clip: Tensor) -> Tensor:
        operations = list(OPERATIONS.values())
        for index in torch.randint(len(operations), (self.settings.randaugment_ops,)):
            is_applied, is_negated = torch.rand(2) < 0.5
            magnitude = self.settings.randaugment_magnitude + self.settings.randaugment_magnitude_std * torch.randn(())
            strength = float(magnitude.clamp(0, 10)) / 10
            if is_applied:
                clip = operations[index](clip, -strength if is_negated else strength)
        return clip


def normalized(clips: Tensor, processor: SurgformerVideoProcessor) -> Tensor:
    """Clips of floats are so already."""
    return clips if clips.is_floating_point() else processor.normalize_frames(clips)
