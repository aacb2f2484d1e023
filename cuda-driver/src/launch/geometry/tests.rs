//! The two ways to a geometry agree.

use cuda_driver_image::IndexLimits;

use super::Geometry;
use crate::LaunchConfig;
use crate::module::Limits;

fn limits(threads_per_block: usize, ignores: [bool; 2]) -> Limits {
    let mut limits = Limits {
        grid: [i32::MAX as usize, 65535, 65535],
        block: [1024, 1024, 64],
        threads_per_block,
        static_shared_bytes: 0,
        dynamic_shared_bytes: 48 << 10,
        required_cluster: None,
        has_cooperative: true,
        has_clusters: true,
        required_block: None,
        grid_counts_clusters: false,
        waits: true,
        needs_dynamic_shared: false,
        ignores_thread_index: [ignores[0]; 3],
        ignores_block_index: [ignores[1]; 3],
        index: IndexLimits::unknown(),
        line: Default::default(),
    };
    limits.derive_line();
    limits
}

#[test]
fn a_line_is_what_the_general_rules_give() {
    let edges = [
        1usize,
        32,
        256,
        1024,
        1 << 22,
        1 << 24,
        1 << 31,
        1 << 32,
        1 << 41,
    ];
    let sizes = || {
        edges
            .iter()
            .flat_map(|edge| [edge - 1, *edge, edge + 1])
            .chain([usize::MAX])
    };
    let mut configs = Vec::from_iter(sizes().map(LaunchConfig::threads));
    for (extent, block) in sizes().flat_map(|extent| sizes().map(move |block| (extent, block))) {
        configs.extend([
            LaunchConfig::threads(extent).block(block),
            LaunchConfig::grid(extent).block(block),
        ]);
    }
    for most in [1, 100, 1024] {
        for ignores in [[false, false], [false, true], [true, false], [true, true]] {
            let (limits, mut lines) = (limits(most, ignores), 0);
            for config in &configs {
                if let Some(line) = Geometry::line(config, &limits) {
                    assert_eq!(
                        Geometry::general(config, &limits).ok(),
                        Some(line),
                        "{config:?} in {limits:?}"
                    );
                    lines += 1;
                }
            }
            assert!(lines > 10, "only {lines} lines in {limits:?}");
        }
    }
}
