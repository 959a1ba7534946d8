"""Short videos in the forms that recorders write, in which every frame shows its own time. Needs the ffmpeg command.

The picture's top half is a grid of black and white blocks: 24 bits of milliseconds and 8 check bits. Below it are
colour patches, then a moving texture that gives the encoder work.
"""

import subprocess
import tempfile
import zlib
from fractions import Fraction
from pathlib import Path

import numpy as np

ROWS, COLS = 4, 8
PATCHES = np.array(  # blood, liver, fat, gallbladder, steel, dark
    [(200, 30, 30), (140, 60, 55), (225, 190, 90), (70, 150, 90), (170, 170, 170), (20, 20, 20)], np.uint8
)


def _check(ms):
    return zlib.crc32(ms.to_bytes(3, "big")) & 0xFF


def read_time_ms(rgb):
    """The stamp of an upright (H, W, 3) uint8 frame in ms; None if garbled, rotated or flipped."""
    rgb = np.asarray(rgb)
    h, w = rgb.shape[:2]
    word = 0
    for r in range(ROWS):
        for c in range(COLS):
            y0, y1 = (int((r + f) * h / 2 / ROWS) for f in (0.3, 0.7))
            x0, x1 = (int((c + f) * w / COLS) for f in (0.3, 0.7))
            level = rgb[y0 : y1 + 1, x0 : x1 + 1].mean()
            if 64 < level < 192:
                return None
            word = word << 1 | int(level > 128)
    ms = word >> 8
    return ms if word & 0xFF == _check(ms) else None


def read_patches(rgb):
    """Mean colour of each patch, shape (6, 3), to compare with PATCHES."""
    rgb = np.asarray(rgb)
    h, w = rgb.shape[:2]
    n, strip = len(PATCHES), rgb[int(0.54 * h) : int(0.59 * h) + 1]
    return np.array([strip[:, int((i + 0.3) * w / n) : int((i + 0.7) * w / n)].mean((0, 1)) for i in range(n)])


def draw(times_ms, size):
    """Yield one (H, W, 3) RGB frame per stamp (the same buffer each time)."""
    w, h = size
    top, strip = h // 2, h * 5 // 8
    coarse = np.random.default_rng(0).integers(0, 90, (h // 6 + 1, w // 3 + 1, 3)) + np.array([130, 40, 30])
    texture = coarse.astype(np.uint8).repeat(6, 0).repeat(6, 1)
    cols = np.arange(w) * COLS // w
    frame = np.empty((h, w, 3), np.uint8)
    frame[top:strip] = PATCHES[np.arange(w) * len(PATCHES) // w]
    for ms in times_ms:
        bits = np.unpackbits(np.frombuffer((ms << 8 | _check(ms)).to_bytes(4, "big"), np.uint8))
        for r, row in enumerate(bits.reshape(ROWS, COLS) * np.uint8(255)):
            frame[r * top // ROWS : (r + 1) * top // ROWS] = row[cols].repeat(3).reshape(w, 3)
        x = ms // 20 % (w - 1)
        frame[strip:] = texture[: h - strip, x : x + w]
        yield frame


def ffmpeg(*args):
    subprocess.run(["ffmpeg", "-v", "error", "-nostdin", "-y", *map(str, args)], check=True)


def encode(path, seconds, args, *, fps=25, size=(320, 180), start=0, audio=None):
    """Encode stamped frames; return their stamps in seconds. `args` are ffmpeg output options."""
    fps = Fraction(fps)
    times = [start + n / fps for n in range(int(seconds * fps))]
    cmd = f"ffmpeg -v error -y -f rawvideo -pix_fmt rgb24 -s {size[0]}x{size[1]} -r {fps} -i -".split()
    if audio:
        cmd += ["-f", "lavfi", "-i", f"sine=440:d={seconds}:r=48000", "-c:a", audio]
    with subprocess.Popen([*cmd, *args.split(), str(path)], stdin=subprocess.PIPE) as proc:
        for frame in draw([round(t * 1000) for t in times], size):
            proc.stdin.write(frame.data)
    if proc.returncode:
        raise RuntimeError(f"ffmpeg failed on {path}")
    return times


X264 = "-c:v libx264 -preset veryfast -pix_fmt yuv420p -g 60 -sc_threshold 0 -bf 3 -x264-params b-adapt=0"
X265 = "-c:v libx265 -preset ultrafast -x265-params log-level=none:keyint=60:scenecut=0"
MPEG2 = "-c:v mpeg2video -q:v 3 -g 15 -bf 2 -pix_fmt yuv420p"


def plain(args, **kw):
    return lambda path, seconds, tmp: encode(path, seconds, args, **kw)


def vfr(path, seconds, tmp):
    """25 fps, then 10 fps, then a 1.6 s freeze, then 50 fps."""
    keep = "select='lt(n,150)*not(mod(n,2))+between(n,150,290)*not(mod(n,5))+gte(n,370)'"
    times = encode(path, seconds, f"-vf {keep} -fps_mode passthrough {X264}", fps=50)
    return [t for n, t in enumerate(times) if (n % 2 == 0 if n < 150 else n % 5 == 0 if n <= 290 else n >= 370)]


def rotated(degrees):
    def make(path, seconds, tmp):
        """Stored sideways or upside down, upright once the display matrix is applied."""
        turn = {90: "transpose=clock", 180: "hflip,vflip"}[degrees]
        times = encode(tmp / "a.mov", seconds, f"-vf {turn} {X264}")
        helptext = subprocess.run(["ffmpeg", "-v", "0", "-h", "full"], capture_output=True, text=True).stdout
        if "-display_rotation" in helptext:
            ffmpeg("-display_rotation", degrees, "-i", tmp / "a.mov", "-c", "copy", path)
        else:
            ffmpeg("-i", tmp / "a.mov", "-c", "copy", "-metadata:s:v", f"rotate={degrees}", path)
        return times

    return make


def trimmed(path, seconds, tmp):
    """Cut without re-encoding, between keyframes: an edit list hides the first 1.4 s."""
    times = encode(tmp / "a.mp4", seconds + 2, X264)
    ffmpeg("-ss", "1.4", "-i", tmp / "a.mp4", "-c", "copy", path)
    return [t for t in times if t >= Fraction("1.4")]


def resolution_change(path, seconds, tmp):
    half = seconds // 2
    times = encode(tmp / "a.ts", half, X264) + encode(tmp / "b.ts", seconds - half, X264, size=(640, 360), start=half)
    (tmp / "list.txt").write_text(f"file a.ts\nduration {half}\nfile b.ts\n")
    ffmpeg("-f", "concat", "-i", tmp / "list.txt", "-c", "copy", path)
    return times


def clock_restart(path, seconds, tmp):
    """Two recorder segments joined byte for byte: the timestamps start over halfway."""
    half = seconds // 2
    times = encode(tmp / "a.ts", half, X264) + encode(tmp / "b.ts", seconds - half, X264, start=half)
    path.write_bytes((tmp / "a.ts").read_bytes() + (tmp / "b.ts").read_bytes())
    return times


def truncated(args):
    def make(path, seconds, tmp):
        """The first 60% of the bytes. expected_ms describes the whole; only a prefix can be read."""
        times = encode(path, seconds, args)
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
        return times

    return make


def colour(matrix, tag, rng="tv", size=(320, 180)):
    tags = f"-colorspace {tag} -color_range {rng}" if tag else "-bsf:v h264_metadata=matrix_coefficients=2"
    untag = "" if tag else ",setparams=colorspace=unknown"
    return plain(f"-vf scale=out_color_matrix={matrix}:out_range={rng},format=yuv420p{untag} {X264} {tags}", size=size)


FORMS = {
    "cholec80.mp4": plain(X264 + " -g 250", size=(854, 480)),
    "autolaparo.mp4": plain(X264 + " -preset superfast", size=(1920, 1080)),
    "fps2997.mp4": plain(X264, fps="30000/1001"),
    "fps50.mp4": plain(X264, fps=50),
    "vfr.mp4": vfr,
    "h264.ts": plain(X264),
    "h264.mov": plain(X264),
    "h264.mkv": plain(X264),
    "h264_bframes.avi": plain(X264),
    "mjpeg.avi": plain("-c:v mjpeg -q:v 4 -pix_fmt yuvj420p"),
    "mpeg2.mpg": plain(MPEG2, audio="mp2"),
    "open_gop.mp4": plain(X264 + ":open-gop=1"),
    "hevc.mp4": plain(X265 + " -pix_fmt yuv420p"),
    "h264_10bit_422.mov": plain(X264 + " -pix_fmt yuv422p10le"),
    "interlaced_mpeg2.mpg": plain(MPEG2 + " -vf setfield=tff -flags +ildct+ilme", size=(720, 576)),
    "rotate90.mov": rotated(90),
    "start_offset.mp4": plain(X264 + " -output_ts_offset 5.4"),
    "edit_list.mp4": trimmed,
    "resolution_change.ts": resolution_change,
    "resolution_change.mp4": resolution_change,
    "clock_restart.ts": clock_restart,
    "truncated_faststart.mp4": truncated(X264 + " -movflags +faststart"),
    "truncated_no_index.mp4": truncated(X264),
    "truncated.mkv": truncated(X264),
    "truncated.ts": truncated(X264),
    "手術 vidéo ü.mp4": plain(X264),
    "audio_first.mp4": plain(X264 + " -map 1:a -map 0:v", audio="aac"),
    "bt601.mp4": colour("bt601", "smpte170m"),
    "bt709.mp4": colour("bt709", "bt709"),
    "bt709_full_range.mp4": colour("bt709", "bt709", "pc"),
    "bt709_untagged.mp4": colour("bt709", None, size=(1280, 720)),
}


def make(name, out, seconds=12):
    """Write one form into `out`; return its manifest entry. The VFR forms need seconds >= 8."""
    with tempfile.TemporaryDirectory() as tmp:
        times = FORMS[name](Path(out) / name, seconds, Path(tmp))
    shown = [max(t for t in times if t - times[0] <= k) for k in range(int(times[-1] - times[0]) + 1)]
    return {"expected_ms": [round(t * 1000) for t in shown], "frames": len(times), "truncated": "truncated" in name}
