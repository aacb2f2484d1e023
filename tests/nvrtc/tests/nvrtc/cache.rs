//! The disk cache: when it hits, when it must not, and what it survives.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, SystemTime};
use std::{env, thread};

use cuda_driver::nvrtc::{Compiled, Compiler, Source};
use cuda_harness::{TestResult, child, cuda_test, entry, output};
use tempfile::{TempDir, tempdir};

use crate::common::{ARCHITECTURE, compile, compiler, compilers, storing};
use crate::kernels::{self, Kernels};

struct Cached {
    folder: TempDir,
    compiler: Compiler,
}

impl Cached {
    fn new() -> TestResult<Self> {
        let folder = tempdir()?;
        let compiler = compiler()?.cache(folder.path().join("cache"));
        Ok(Self { folder, compiler })
    }

    fn get(&self, source: &Source) -> TestResult<Compiled> {
        Ok(self.compiler.compile_for(source, ARCHITECTURE)?)
    }

    fn hits(&self, source: &Source) -> TestResult<bool> {
        Ok(self.get(source)?.is_from_cache())
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("cache")
    }
}

fn files_in(folder: &Path) -> TestResult<Vec<PathBuf>> {
    Ok(fs::read_dir(folder)?
        .map(|it| it.map(|it| it.path()))
        .collect::<Result<_, _>>()?)
}

fn value(value: u32) -> Source {
    storing("").define("VALUE", value)
}

fn set_time(path: &Path, time: SystemTime) -> TestResult {
    Ok(File::options().write(true).open(path)?.set_modified(time)?)
}

#[cuda_test(no_driver)]
fn a_hit_has_the_code_the_signatures_and_the_warnings() -> TestResult {
    let source = kernels::source().define("INDEX", 0);
    for compiler in compilers()? {
        let folder = tempdir()?;
        let compiler = compiler.cache(folder.path());
        let first = compiler.compile_for(&source, ARCHITECTURE)?;
        let second = compiler.compile_for(&source, ARCHITECTURE)?;
        assert_eq!(
            [first.is_from_cache(), second.is_from_cache()],
            [false, true],
            "{compiler:?}"
        );
        assert!(first.image() == second.image());
        assert!(
            second.log().contains("job.h(7): warning"),
            "{}",
            second.log()
        );
        second.check::<Kernels>()?;
        assert_eq!(files_in(folder.path())?.len(), 1);
    }
    Ok(())
}

#[cuda_test(no_driver)]
fn every_setting_is_in_the_key() -> TestResult {
    let cached = Cached::new()?;
    let text = "template <class T> __global__ void k(T* x) { *x = A; }";
    let named = |name, text| {
        Source::new(name, text)
            .header("a.h", "")
            .define("A", 1)
            .instantiate("k<int>")
    };
    let base = || named("a.cu", text);
    let all = [
        base(),
        named("b.cu", text),
        named(
            "a.cu",
            "template <class T> __global__ void k(T* x) { *x = -A; }",
        ),
        base().header("a.h", " "),
        base().header("b.h", ""),
        base().define("A", 2),
        base().define("B", "CD"),
        base().define("BC", "D"),
        base().instantiate("k<float>"),
        base().option("--use_fast_math"),
        base().include(cached.folder.path()),
    ];
    for is_known in [false, true] {
        for source in &all {
            assert_eq!(cached.hits(source)?, is_known, "{source:?}");
        }
        assert_eq!(
            cached.compiler.compile_for(&base(), "86")?.is_from_cache(),
            is_known
        );
    }
    for other in &compilers()?[1..] {
        let other = other.clone().cache(cached.path());
        assert!(
            !other.compile_for(&base(), ARCHITECTURE)?.is_from_cache(),
            "{other:?}"
        );
    }
    Ok(())
}

#[cuda_test(no_driver)]
fn a_header_on_disk_that_changes_or_appears_is_noticed() -> TestResult {
    let cached = Cached::new()?;
    let [first, second] = ["first", "second"].map(|it| cached.folder.path().join(it));
    // The size and the time stay the same, as they can for two edits in a row.
    let write = |path: PathBuf, text: &str| {
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(&path, text)?;
        set_time(&path, SystemTime::UNIX_EPOCH)
    };
    let outside = cached.folder.path().join("outside.h");
    write(second.join("outer.h"), "#include <inner.h>\n")?;
    write(second.join("inner.h"), "#define INNER 1\n")?;
    write(outside.clone(), "#define OUTSIDE 0\n")?;
    let head = format!(
        "#include \"outer.h\"\n#include {outside:?}\n#if __has_include(<extra.h>)\n#define VALUE 9\n\
         #else\n#define VALUE INNER + OUTSIDE\n#endif"
    );
    let source = storing(&head).include(&first).include(&second);
    let now_stores = |expected| -> TestResult {
        assert!(
            cached.get(&source)?.image() == compile(&value(expected))?.image(),
            "{expected}"
        );
        assert!(cached.hits(&source)?, "{expected}");
        Ok(())
    };
    now_stores(1)?;
    write(second.join("inner.h"), "#define INNER 2\n")?;
    now_stores(2)?;
    write(first.join("inner.h"), "#define INNER 3\n")?;
    now_stores(3)?;
    write(outside, "#define OUTSIDE 1\n")?;
    now_stores(4)?;
    write(first.join("extra.h"), "")?;
    now_stores(9)
}

#[cuda_test(no_driver)]
fn a_source_whose_inputs_cannot_be_known_is_never_kept() -> TestResult {
    let cached = Cached::new()?;
    let by_macro = storing("#include NAME")
        .define("NAME", "\"a.h\"")
        .header("a.h", "#define VALUE 1\n");
    for source in [
        by_macro,
        storing("#define VALUE __TIME__[7]"),
        storing("").define("VALUE", "__DATE__[4]"),
    ] {
        assert_eq!([cached.hits(&source)?, cached.hits(&source)?], [false; 2]);
    }
    Ok(())
}

#[cuda_test(no_driver)]
fn a_damaged_entry_is_built_again() -> TestResult {
    let cached = Cached::new()?;
    let right = cached.get(&value(1))?;
    let entry = files_in(&cached.path())?.remove(0);
    cached.get(&value(2))?;
    let other = files_in(&cached.path())?
        .into_iter()
        .find(|it| *it != entry)
        .ok_or("there is one entry")?;
    let whole = fs::read(&entry)?;
    let flipped = |at: usize| {
        let mut bytes = whole.clone();
        bytes[at] ^= 1;
        bytes
    };
    let len = whole.len();
    let cut = [0, 5, len / 2, len - 1].map(|len| whole[..len].to_vec());
    let changed = [0, 10, 100, len / 2, len - 1].map(flipped);
    for (number, damaged) in cut
        .into_iter()
        .chain(changed)
        .chain([vec![0; len], fs::read(other)?])
        .enumerate()
    {
        fs::write(&entry, damaged)?;
        let again = cached.get(&value(1))?;
        assert!(
            !again.is_from_cache() && again.image() == right.image(),
            "{number}"
        );
        assert!(cached.hits(&value(1))?, "{number}");
    }
    Ok(())
}

#[cuda_test(no_driver)]
fn the_entries_used_longest_ago_make_room_and_nothing_else_does() -> TestResult {
    let mut cached = Cached::new()?;
    cached.get(&value(1))?;
    let bytes = files_in(&cached.path())?[0]
        .metadata()?
        .len()
        .next_multiple_of(4096);
    cached.compiler = cached.compiler.cache_bytes(2 * bytes);
    cached.get(&value(2))?;
    let names = [
        "notes.nvrtc",
        "cuda-driver-nvrtc-killed",
        "cuda-driver-nvrtc-busy",
    ];
    let [foreign, abandoned, busy] = names.map(|it| cached.path().join(it));
    fs::write(&foreign, "")?;
    fs::write(&abandoned, "")?;
    for file in files_in(&cached.path())? {
        set_time(&file, SystemTime::now() - Duration::from_secs(24 * 60 * 60))?;
    }
    fs::write(&busy, "")?;

    assert!(cached.hits(&value(1))?);
    cached.get(&value(3))?;
    assert_eq!(
        [&foreign, &abandoned, &busy].map(|it| it.exists()),
        [true, false, true]
    );
    assert_eq!(
        [
            cached.hits(&value(1))?,
            cached.hits(&value(3))?,
            cached.hits(&value(2))?
        ],
        [true, true, false]
    );
    assert_eq!(files_in(&cached.path())?.len(), 4);
    Ok(())
}

#[cfg(unix)]
#[cuda_test(no_driver)]
fn a_folder_that_others_can_write_or_that_cannot_be_made_is_done_without() -> TestResult {
    use std::os::unix::fs::PermissionsExt;

    let mut cached = Cached::new()?;
    cached.get(&value(1))?;
    let entry = files_in(&cached.path())?.remove(0);
    for path in [&cached.path(), &entry] {
        assert_eq!(path.metadata()?.permissions().mode() & 0o077, 0, "{path:?}");
    }
    fs::set_permissions(cached.path(), PermissionsExt::from_mode(0o777))?;
    assert_eq!(
        [cached.hits(&value(1))?, cached.hits(&value(2))?],
        [false; 2]
    );
    assert_eq!(files_in(&cached.path())?.len(), 1);
    cached.compiler = cached.compiler.cache(entry.join("inside a file"));
    assert!(!cached.hits(&value(1))?);
    let logs = format!("{:?}", cuda_harness::take_logs());
    assert!(
        logs.contains("another user") && logs.contains("inside a file"),
        "{logs}"
    );
    Ok(())
}

/// Says whether it hit, and whether NVRTC is in the process.
#[entry]
fn compile_with_the_default_cache() -> TestResult {
    let compiled = Compiler::new()?.compile_for(&value(1), ARCHITECTURE)?;
    print!(
        "{} {}",
        compiled.is_from_cache(),
        fs::read_to_string("/proc/self/maps")?.contains("libnvrtc")
    );
    Ok(())
}

#[cfg(target_os = "linux")]
#[cuda_test(no_driver)]
fn by_default_it_is_in_the_users_cache_folder_and_a_hit_does_not_load_nvrtc() -> TestResult {
    let (compiler, home) = (compiler()?, tempdir()?);
    let folders = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let folders = env::split_paths(&folders).chain([compiler.library_path().with_file_name("")]);
    let mut command = child(compile_with_the_default_cache);
    command.env("LD_LIBRARY_PATH", env::join_paths(folders)?);
    command
        .env("XDG_CACHE_HOME", home.path())
        .env_remove("CUDA_DRIVER_CACHE");
    assert_eq!(output(&mut command)?, "false true");
    assert_eq!(output(&mut command)?, "true false");
    assert_eq!(files_in(&home.path().join("cuda-driver/nvrtc"))?.len(), 1);
    assert_eq!(
        output(command.env("CUDA_DRIVER_CACHE", "off"))?,
        "false true"
    );
    assert_eq!(
        output(command.env("CUDA_DRIVER_CACHE", home.path().join("other")))?,
        "false true"
    );
    assert_eq!(files_in(&home.path().join("other"))?.len(), 1);
    Ok(())
}

/// Goes round more sources than the cache holds, on two threads.
#[entry]
fn churn() -> TestResult {
    let expected = Vec::from_iter((0..3).map(|it| compile(&value(it)).expect("it compiles")));
    let compiler = Compiler::new()?.cache_bytes(2 * 8192);
    println!("ready");
    let rounds = || {
        for number in (0..3).cycle().take(9) {
            let compiled = compiler
                .compile_for(&value(number), ARCHITECTURE)
                .expect("it compiles");
            assert!(compiled.image() == expected[number as usize].image());
        }
    };
    thread::scope(|scope| {
        scope.spawn(rounds);
        rounds();
    });
    Ok(())
}

#[cuda_test(no_driver, timeout(120))]
fn processes_that_share_a_cache_get_the_right_code_while_others_are_killed() -> TestResult {
    use std::io::Read;

    let (_, folder) = (compiler()?, tempdir()?);
    let start = || {
        child(churn)
            .env("CUDA_DRIVER_CACHE", folder.path())
            .stdout(Stdio::piped())
            .spawn()
    };
    let survivors = [start()?, start()?];
    for milliseconds in [10, 60, 150] {
        let mut victim = start()?;
        victim
            .stdout
            .as_mut()
            .ok_or("it has no output")?
            .read_exact(&mut [0; 6])?;
        thread::sleep(Duration::from_millis(milliseconds));
        victim.kill()?;
        victim.wait()?;
    }
    for mut survivor in survivors {
        assert!(survivor.wait()?.success());
    }
    output(child(churn).env("CUDA_DRIVER_CACHE", folder.path()))?;
    let entries = files_in(folder.path())?
        .into_iter()
        .filter(|it| it.extension().is_some());
    let bytes = entries
        .map(|it| Ok(it.metadata()?.len()))
        .sum::<TestResult<u64>>()?;
    assert!((1..=2 * 8192).contains(&bytes), "{bytes}");
    Ok(())
}
