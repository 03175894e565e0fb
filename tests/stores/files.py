"""Files of each library, whose values are not always those that their types suggest."""

import h5py
import netCDF4
import nibabel as nib
import numpy as np
import tensorstore
import xarray
import zarr

SHAPE, CHUNK = (24, 32, 32), (8, 16, 16)
RAW = np.random.default_rng(0).integers(0, 1000, SHAPE).astype(np.int16)
AXES = "z", "order", "x"


def write(folder):
    zarr.create_array(folder / "x.zarr", data=RAW, chunks=CHUNK)
    with h5py.File(folder / "x.h5", "w") as file:
        file.create_dataset("x", data=RAW, chunks=CHUNK, compression="gzip")
    image = nib.Nifti1Image(RAW, np.eye(4))
    image.header.set_slope_inter(0.001, 0)
    nib.save(image, folder / "x.nii")
    with netCDF4.Dataset(folder / "x.nc", "w") as file:
        for axis, length in zip(AXES, SHAPE, strict=True):
            file.createDimension(axis, length)
        for name, kind, fill, attributes in [
            ("unsigned", "i1", False, {"_Unsigned": "true"}),
            ("scaled", "i2", 7, {"scale_factor": 0.001}),
            ("offset", "i2", False, {"add_offset": 0.25}),
        ]:
            variable = file.createVariable(
                name, kind, AXES, zlib=True, chunksizes=CHUNK, fill_value=fill
            )
            variable[...] = RAW.astype(kind)
            variable.setncatts(attributes)


def _tensorstore(folder, stack):
    spec = {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(folder / "x.zarr")}}
    return tensorstore.open(spec).result().translate_to[5]


def _netcdf(name):
    return lambda folder, stack: stack.enter_context(netCDF4.Dataset(folder / "x.nc"))[name]


def _xarray(**options):
    def opened(folder, stack):
        return stack.enter_context(xarray.open_dataset(folder / "x.nc", **options))["offset"]

    return opened


# How to open each, given the folder and an ExitStack; and its values.
KINDS = {
    "zarr": (lambda folder, stack: zarr.open_array(folder / "x.zarr", mode="r"), RAW),
    "h5py": (lambda folder, stack: stack.enter_context(h5py.File(folder / "x.h5"))["x"], RAW),
    "nifti": (
        lambda folder, stack: nib.load(folder / "x.nii").dataobj,
        RAW * float(np.float32(0.001)),
    ),
    "netcdf unsigned": (_netcdf("unsigned"), np.ma.asarray(RAW.astype(np.uint8))),
    "netcdf scaled": (_netcdf("scaled"), np.ma.masked_equal(RAW, 7) * 0.001),
    "netcdf offset": (_netcdf("offset"), np.ma.asarray(RAW + 0.25)),
    "xarray": (_xarray(), RAW + 0.25),
    "xarray in chunks": (_xarray(chunks={}), RAW + 0.25),
    "tensorstore": (_tensorstore, RAW),
}
