//! What can be told of PTX without assembling it.

use crate::{
    architecture::Architecture,
    error::{Result, bail},
    image::{Ptx, Space},
};

/// What every GPU and PTX version allows a kernel, in bytes.
const STATIC_SHARED: u64 = 48 << 10;
const CONSTANT: u64 = 64 << 10;
const PARAMS: u64 = 4096;

/// Families of instructions that came after `sm_70`, each with the first architecture that has it.
const NEWER: [(&str, &str); 20] = [
    ("ldmatrix.", "75"),
    ("movmatrix.", "75"),
    ("tanh.", "75"),
    ("cp.async.bulk", "90"),
    ("cp.async.", "80"),
    ("cp.reduce.async", "90"),
    ("createpolicy.", "80"),
    ("mbarrier.", "80"),
    ("mma.sync.aligned.m16n8k16", "80"),
    ("redux.", "80"),
    ("barrier.cluster", "90"),
    ("elect.", "90"),
    ("griddepcontrol.", "90"),
    ("mapa.", "90"),
    ("multimem.", "90"),
    ("stmatrix.", "90"),
    ("setmaxnreg.", "90a"),
    ("wgmma.", "90a"),
    ("clusterlaunchcontrol.", "100"),
    ("tcgen05.", "100a"),
];

/// Whether it may be over a limit that only a full assembly checks.
pub(super) fn may_be_exceeded(module: &Ptx) -> bool {
    let constants = module
        .signatures
        .variables
        .iter()
        .filter(|it| it.space == Space::Constant);
    let params = module
        .signatures
        .kernels
        .iter()
        .map(|it| it.params.iter().map(|it| it.size + it.align).sum::<u64>());
    // Shared memory that only one kernel uses is declared in it. Any kernel may use the rest.
    let (mut common, mut most) = (0, 0);
    if module.text.contains(".shared .align") {
        for function in module.text.split("\n}\n") {
            let (before, kernel) = function.rsplit_once(".entry ").unwrap_or((function, ""));
            common += shared_bytes(before);
            most = shared_bytes(kernel).max(most);
        }
    }
    common + most > STATIC_SHARED
        || constants.map(|it| it.size).sum::<u64>() > CONSTANT
        || params.max() > Some(PARAMS)
}

fn shared_bytes(text: &str) -> u64 {
    let size = |declaration: &str| {
        let (_, rest) = declaration.split(';').next()?.split_once('[')?;
        rest.split(']').next()?.parse::<u64>().ok()
    };
    text.split(".shared .align").skip(1).filter_map(size).sum()
}

/// The statements that the source wrote with `asm`, which clang passes on unread.
pub(super) fn inline_assembly(ptx: &str) -> impl Iterator<Item = &str> {
    let blocks = ptx.split("// begin inline asm").skip(1);
    blocks.filter_map(|it| it.split("// end inline asm").next())
}

/// Stands in for the assembler where there is none, for the usual instructions.
pub(super) fn check_inline_assembly(ptx: &str, architecture: Architecture) -> Result<()> {
    let words = inline_assembly(ptx).flat_map(|it| it.split([' ', '\t', '\n', ';', '{']));
    for word in words {
        let Some((_, name)) = NEWER.iter().find(|(start, _)| word.starts_with(start)) else {
            continue;
        };
        let needed: Architecture = name.parse()?;
        if architecture.number < needed.number
            || needed.suffix.is_some() && architecture.suffix.is_none()
        {
            bail!(
                "`{word}` needs sm_{needed}, but the code is built for sm_{architecture}; name a newer GPU with `architectures`"
            );
        }
    }
    Ok(())
}
