//! Tensor maps, and kernels that copy tiles through them.

use std::ffi::c_void;
use std::ptr::{from_ref, null_mut, without_provenance_mut};

use cuda_sim::FindingKind::{FreedMemory, OutOfBounds, Race, Trap, Unsupported};
use cuda_sys::*;

use crate::machine::*;

const TILES: &str = concat!(include_str!("../../../suite/kernels/tiles.ptx"), "\0");

/// The arguments of `cuTensorMapEncodeTiled`.
#[derive(Clone, Debug)]
struct Tensor {
    ty: u32,
    address: u64,
    sizes: Vec<u64>,
    strides: Vec<u64>,
    tile: Vec<u32>,
    steps: Vec<u32>,
    interleave: u32,
    swizzle: u32,
    promotion: u32,
    fill: u32,
}

impl Tensor {
    /// A dense tensor of `u32`, in which each holds its index plus one.
    fn counting(m: &Machine, sizes: &[u64], tile: &[u32]) -> Self {
        let words: Vec<u32> = (1..=sizes.iter().product::<u64>() as u32).collect();
        let address = get!(cuMemAlloc_v2(words.len() * 4));
        check!(cuMemcpyHtoDAsync_v2(
            address,
            words.as_ptr().cast(),
            words.len() * 4,
            m.a
        ));
        check!(cuStreamSynchronize(m.a));
        Self {
            ty: CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_UINT32.0,
            address,
            sizes: sizes.into(),
            strides: (1..=sizes.len())
                .map(|rank| 4 * sizes[..rank].iter().product::<u64>())
                .collect(),
            tile: tile.into(),
            steps: vec![1; sizes.len()],
            interleave: 0,
            swizzle: 0,
            promotion: 0,
            fill: 0,
        }
    }

    fn encode_into(&self, map: *mut CUtensorMap) -> CUresult {
        cu!(cuTensorMapEncodeTiled(
            map,
            CUtensorMapDataType(self.ty),
            self.sizes.len() as u32,
            without_provenance_mut(self.address as usize),
            self.sizes.as_ptr(),
            self.strides.as_ptr(),
            self.tile.as_ptr(),
            self.steps.as_ptr(),
            CUtensorMapInterleave(self.interleave),
            CUtensorMapSwizzle(self.swizzle),
            CUtensorMapL2promotion(self.promotion),
            CUtensorMapFloatOOBfill(self.fill)
        ))
    }

    fn map(&self) -> CUtensorMap {
        let mut map = CUtensorMap::default();
        assert_eq!(self.encode_into(&mut map), CUresult::CUDA_SUCCESS);
        map
    }
}

fn argument<T>(value: &T) -> *mut c_void {
    from_ref(value).cast_mut().cast()
}

fn kernel(text: &str, name: &std::ffi::CStr) -> CUfunction {
    let module = get!(cuModuleLoadData(text.as_ptr().cast()));
    get!(cuModuleGetFunction(module, name.as_ptr()))
}

fn launch_tiles(
    m: &Machine,
    name: &std::ffi::CStr,
    from: &Tensor,
    mut arguments: [*mut c_void; 4],
) {
    let [x, y] = [0, 1].map(|axis| (from.sizes[axis] as u32).div_ceil(from.tile[axis]));
    let shared = from.tile[0] * from.tile[1] * 4 + 16;
    check!(cuLaunchKernel(
        kernel(TILES, name),
        x,
        y,
        1,
        1,
        1,
        1,
        shared,
        m.a,
        arguments.as_mut_ptr(),
        null_mut()
    ));
}

fn load_tiles(m: &Machine, from: &Tensor) -> u64 {
    let (map, to): (_, u64) = (from.map(), get!(cuMemAlloc_v2(4096)));
    let arguments = [
        argument(&map),
        argument(&from.tile[0]),
        argument(&from.tile[1]),
        argument(&to),
    ];
    launch_tiles(m, c"load_tiles", from, arguments);
    to
}

fn copy_tiles(m: &Machine, from: &Tensor, to: &Tensor) {
    let maps = [from.map(), to.map()];
    let arguments = [
        argument(&maps[0]),
        argument(&maps[1]),
        argument(&from.tile[0]),
        argument(&from.tile[1]),
    ];
    launch_tiles(m, c"copy_tiles", from, arguments);
}

/// Loads the tile at `corner` through a map in global memory, expecting `bytes`, and copies its first 8 words to `y`.
fn load_at(m: &Machine, map: &CUtensorMap, corner: &[i32], bytes: u32) {
    let rank = corner.len();
    let corner = corner
        .iter()
        .map(i32::to_string)
        .collect::<Vec<_>>()
        .join(", ");
    let text = format!(
        ".version 8.0 .target sm_90 .address_size 64
        .entry one(.param .u64 map, .param .u64 to) {{
            .shared .align 128 .b8 tile[128]; .shared .b64 barrier;
            .reg .b64 %map, %to, %state, %w<4>; .reg .pred %p;
            ld.param.u64 %map, [map]; ld.param.u64 %to, [to];
            mbarrier.init.shared::cta.b64 [barrier], 1;
            mbarrier.expect_tx.relaxed.cta.shared::cta.b64 [barrier], {bytes};
            cp.async.bulk.tensor.{rank}d.shared::cluster.global.tile.mbarrier::complete_tx::bytes
                [tile], [%map, {{{corner}}}], [barrier];
            mbarrier.arrive.shared.b64 %state, [barrier];
        wait:
            mbarrier.test_wait.shared.b64 %p, [barrier], %state;
            @!%p bra wait;
            ld.shared.v2.b64 {{%w0, %w1}}, [tile]; ld.shared.v2.b64 {{%w2, %w3}}, [tile+16];
            st.global.v2.b64 [%to], {{%w0, %w1}}; st.global.v2.b64 [%to+16], {{%w2, %w3}};
        }}\0"
    );
    check!(cuMemcpyHtoDAsync_v2(m.x, argument(map), 128, m.a));
    assert_eq!(
        launch(kernel(&text, c"one"), m.a, [1, 1, 0], [m.x, m.y]),
        CUresult::CUDA_SUCCESS
    );
}

#[test]
fn encoding_refuses_what_the_header_forbids() {
    let m = Machine::new();
    let good = Tensor::counting(&m, &[16, 4, 2], &[16, 2, 1]);
    let mistakes: &[fn(&mut Tensor)] = &[
        |it| it.ty = 13,
        |it| it.address += 8,
        |it| it.sizes.clear(),
        |it| it.sizes.resize(6, 1),
        |it| it.sizes[2] = 0,
        |it| it.sizes[2] = (1 << 32) + 1,
        |it| it.strides[1] += 8,
        |it| it.strides[1] = 1 << 40,
        |it| it.tile[0] = 6,
        |it| it.tile[1] = 0,
        |it| it.tile[1] = 257,
        |it| it.steps[1] = 0,
        |it| it.steps[1] = 9,
        |it| it.swizzle = 1,
        |it| it.swizzle = 4,
        |it| it.interleave = 2,
        |it| it.interleave = 3,
        |it| (it.interleave, it.sizes) = (1, vec![16, 4]),
        |it| (it.interleave, it.swizzle, it.address) = (2, 1, it.address + 16),
        |it| it.promotion = 4,
        |it| it.fill = 1,
    ];
    let mut maps = [good.map(); 2];
    let map = maps.as_mut_ptr();
    for mistake in mistakes {
        let mut bad = good.clone();
        mistake(&mut bad);
        assert_eq!(
            bad.encode_into(map),
            CUresult::CUDA_ERROR_INVALID_VALUE,
            "{bad:?}"
        );
    }
    assert_eq!(
        good.encode_into(map.wrapping_byte_add(32)),
        CUresult::CUDA_ERROR_INVALID_VALUE
    );
    assert_eq!(
        good.encode_into(map.wrapping_byte_add(64)),
        CUresult::CUDA_SUCCESS
    );
    let without_context = on_new_thread(|| good.encode_into(&mut CUtensorMap::default()));
    assert_eq!(without_context, CUresult::CUDA_ERROR_INVALID_CONTEXT);
}

#[test]
fn older_device_has_no_tensor_maps() {
    let m = Machine::with(|config| config.architecture = 80);
    let attribute = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_TENSOR_MAP_ACCESS_SUPPORTED;
    let supported: i32 = get!(cuDeviceGetAttribute(attribute, 0));
    let status = Tensor::counting(&m, &[4], &[4]).encode_into(&mut CUtensorMap::default());
    assert_eq!((supported, status), (0, CUresult::CUDA_ERROR_NOT_SUPPORTED));
    check!(
        cuModuleLoadData(&mut CUmodule::default(), TILES.as_ptr().cast()),
        CUDA_ERROR_INVALID_PTX
    );
}

#[test]
fn tiles_are_filled_with_zeros_outside_the_tensor() {
    let m = Machine::new();
    let mut from = Tensor::counting(&m, &[8, 3], &[4, 2]);
    from.sizes[0] = 6;
    let tiles = [
        [1, 2, 3, 4, 9, 10, 11, 12],
        [5, 6, 0, 0, 13, 14, 0, 0],
        [17, 18, 19, 20, 0, 0, 0, 0],
        [21, 22, 0, 0, 0, 0, 0, 0],
    ];
    assert_eq!(
        download::<32>(m.a, load_tiles(&m, &from)),
        tiles.as_flattened()
    );
    assert_eq!(findings(), []);
}

#[test]
fn store_skips_what_is_outside_the_tensor() {
    let m = Machine::new();
    let [from, mut to] = [(); 2].map(|()| Tensor::counting(&m, &[4, 3], &[4, 2]));
    to.sizes[0] = 3;
    fill(m.a, to.address, 0, 12);
    copy_tiles(&m, &from, &to);
    assert_eq!(
        download(m.a, to.address),
        [1, 2, 3, 0, 5, 6, 7, 0, 9, 10, 11, 0]
    );
    assert_eq!(findings(), []);
}

#[test]
fn swizzles_permute_the_chunks_of_each_line_and_stores_undo_them() {
    let m = Machine::new();
    for (swizzle, width, chunks_of_last_line) in [
        (1, 8, [1, 0, 3, 2, 5, 4, 7, 6]),
        (2, 16, [3, 2, 1, 0, 7, 6, 5, 4]),
        (3, 32, [7, 6, 5, 4, 3, 2, 1, 0]),
    ] {
        let tile = [width, 256 / width];
        let [from, to] = [(); 2].map(|()| Tensor {
            swizzle,
            ..Tensor::counting(&m, &tile.map(u64::from), &tile)
        });
        let image: [u32; 256] = download(m.a, load_tiles(&m, &from));
        assert!(image[..32].iter().copied().eq(1..=32));
        assert!(
            image[224..]
                .iter()
                .step_by(4)
                .map(|word| (word - 225) / 4)
                .eq(chunks_of_last_line)
        );
        fill(m.a, to.address, 0, 256);
        copy_tiles(&m, &from, &to);
        assert!(download::<256>(m.a, to.address).into_iter().eq(1..=256));
    }
}

#[test]
fn map_in_global_memory_has_any_rank_steps_and_fill() {
    let m = Machine::new();
    let load = |tensor: &Tensor, corner: &[i32]| {
        load_at(&m, &tensor.map(), corner, 32);
        download::<8>(m.a, m.y)
    };
    let mut line = Tensor::counting(&m, &[8], &[8]);
    assert_eq!(load(&line, &[-4]), [0, 0, 0, 0, 1, 2, 3, 4]);
    (line.ty, line.fill) = (CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_FLOAT32.0, 1);
    assert!(f32::from_bits(load(&line, &[4])[4]).is_nan());
    let mut five = Tensor::counting(&m, &[4, 2, 4, 2, 2], &[4, 1, 3, 1, 1]);
    five.steps[2] = 2;
    assert_eq!(
        load(&five, &[0, 1, 1, 0, 1]),
        [77, 78, 79, 80, 93, 94, 95, 96]
    );
    assert_eq!(findings(), []);
}

#[test]
fn replacing_the_address_keeps_the_rest() {
    let m = Machine::new();
    let line = Tensor::counting(&m, &[12], &[8]);
    let (mut map, at) = (line.map(), |offset| {
        without_provenance_mut(line.address as usize + offset)
    });
    check!(
        cuTensorMapReplaceAddress(&mut map, at(4)),
        CUDA_ERROR_INVALID_VALUE
    );
    check!(cuTensorMapReplaceAddress(&mut map, at(16)));
    load_at(&m, &map, &[0], 32);
    assert_eq!(download(m.a, m.y), [5, 6, 7, 8, 9, 10, 11, 12]);
}

#[test]
fn tile_accesses_are_checked_like_any_other() {
    type Mistake = fn(&Machine, &mut Tensor);
    let mistakes: [(Mistake, _); 3] = [
        (|m, from| fill(m.b, from.address, 0, 1), Race),
        (|_, from| check!(cuMemFree_v2(from.address)), FreedMemory),
        (|_, from| from.sizes[1] += 1, OutOfBounds),
    ];
    for (mistake, found) in mistakes {
        let m = Machine::new();
        let mut from = Tensor::counting(&m, &[4, 3], &[4, 2]);
        mistake(&m, &mut from);
        load_tiles(&m, &from);
        assert_eq!(findings(), [found]);
    }
}

#[test]
fn copy_that_would_fault_or_hang_a_gpu_is_found() {
    for (is_encoded, corner, bytes, found) in [
        (false, &[0][..], 32, Trap),
        (true, &[1], 32, Trap),
        (true, &[0, 0], 32, Trap),
        (true, &[0], 48, Unsupported),
    ] {
        let m = Machine::new();
        let map = Tensor::counting(&m, &[8], &[8]).map();
        load_at(
            &m,
            &if is_encoded {
                map
            } else {
                CUtensorMap::default()
            },
            corner,
            bytes,
        );
        assert_eq!(findings(), [found]);
    }
}

/// The offsets are those in the cubin that ptxas 13.0 makes for `sm_90`.
#[test]
fn maps_lie_among_the_parameters_where_an_h100_has_them() {
    let _m = Machine::new();
    for (name, expected) in [
        (c"load_tiles", [48, 176, 180, 184]),
        (c"copy_tiles", [112, 240, 368, 372]),
    ] {
        let function = kernel(TILES, name);
        let mut offsets = [0; 4];
        for (index, offset) in offsets.iter_mut().enumerate() {
            check!(cuFuncGetParamInfo(function, index, offset, null_mut()));
        }
        assert_eq!(offsets, expected);
    }
}
