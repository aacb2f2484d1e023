//! The other programs that this test binary plays: a build script, and a compiler.

use std::{
    env,
    fs::{self, File},
    io::Write,
    path::Path,
    process::{self, Command, ExitCode},
    thread,
    time::Duration,
};

use cuda_driver_build::{Format, Functions, Kernels};

/// The exit code of a build script that found no compiler.
pub const NO_COMPILER: u8 = 3;

/// Plays the part that the program's name or first argument asks for, if any.
pub fn play() -> Option<ExitCode> {
    let args: Vec<String> = env::args().collect();
    if Path::new(&args[0]).file_stem()? == "nvcc" {
        return Some(compiler(&args[0], &args[1..]));
    }
    (args.get(1)? == "build-script").then(|| match build_script(&args[2..]) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error:?}");
            if error.is_missing_compiler() {
                NO_COMPILER.into()
            } else {
                ExitCode::FAILURE
            }
        }
    })
}

/// Calls the builder's methods as the words say: each method's name, then its arguments. `then` starts another
/// builder, which is a `Kernels` unless its first word is `functions`.
fn build_script(words: &[String]) -> cuda_driver_build::Result<()> {
    let mut builders = words.split(|word| word == "then");
    builders.try_for_each(|words| match words {
        [first, rest @ ..] if first == "functions" => build_functions(rest),
        _ => build_kernels(words),
    })
}

fn build_functions(words: &[String]) -> cuda_driver_build::Result<()> {
    let mut functions = Functions::new();
    let mut words = words.iter();
    while let Some(method) = words.next() {
        let mut next = || words.next().unwrap();
        match method.as_str() {
            "file" => functions.file(next()),
            "header" => functions.header(next()),
            "include" => functions.include(next()),
            "define" => functions.define(next(), next()),
            "flag" => functions.flag(next()),
            "nvcc_flag" => functions.nvcc_flag(next()),
            "architectures" => functions.architectures(next().split(',')),
            "debug" => functions.debug(true),
            "compiler" => functions.compiler(next()),
            _ => panic!("unknown method `{method}`"),
        };
    }
    functions.build()
}

fn build_kernels(words: &[String]) -> cuda_driver_build::Result<()> {
    let mut kernels = Kernels::new();
    let mut words = words.iter();
    while let Some(method) = words.next() {
        let mut next = || words.next().unwrap();
        match method.as_str() {
            "file" => kernels.file(next()),
            "source" => kernels.source(next(), next()),
            "instantiate" => kernels.instantiate(next(), [next()]),
            "include" => kernels.include(next()),
            "define" => kernels.define(next(), next()),
            "flag" => kernels.flag(next()),
            "nvcc_flag" => kernels.nvcc_flag(next()),
            "clang_flag" => kernels.clang_flag(next()),
            "architectures" => kernels.architectures(next().split(',')),
            "ptx" => kernels.format(Format::Ptx),
            "fatbin" => kernels.format(Format::Fatbin),
            "debug" => kernels.debug(true),
            "link" => kernels.link(true),
            "prebuilt" => kernels.prebuilt(next()),
            _ => panic!("unknown method `{method}`"),
        };
    }
    kernels.build()
}

/// Logs the call with the number of calls under way. Then runs `REAL_COMPILER`, or else pretends to
/// be an nvcc from the future that compiles everything to one empty kernel.
fn compiler(program: &str, args: &[String]) -> ExitCode {
    let logs = Path::new(&env::var_os("COMPILER_LOGS").unwrap()).to_owned();
    let running = logs.join("running").join(process::id().to_string());
    File::create(&running).unwrap();
    thread::sleep(Duration::from_millis(20));
    let count = fs::read_dir(logs.join("running")).unwrap().count();
    let mut log = File::options()
        .create(true)
        .append(true)
        .open(logs.join("calls"))
        .unwrap();
    log.write_all(format!("{count} {program} {}\n", args.join(" ")).as_bytes())
        .unwrap();

    let succeeded = match env::var_os("REAL_COMPILER") {
        Some(real) => Command::new(real).args(args).status().unwrap().success(),
        None => pretend(args),
    };
    fs::remove_file(running).unwrap();
    if succeeded {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

fn pretend(args: &[String]) -> bool {
    let has = |flag: &str| args.iter().any(|it| it == flag);
    let ptx = |number: &str| format!(".version 99.0\n.target sm_{number}\n.entry k() {{ ret; }}\n");
    let mut architectures = args
        .iter()
        .filter_map(|it| it.split_once("arch=compute_")?.1.split(',').next());
    match args {
        [only] if only == "--version" => println!("nvcc: release 99.0, V99.0.1"),
        [only] if only == "--list-gpu-arch" => println!("compute_1000\ncompute_990\ncompute_995"),
        _ if has("-arch=native") => match env::var("NATIVE_GPU") {
            Ok(number) => eprintln!("#$ ptxas -arch=sm_{number} -m64"),
            Err(_) => eprintln!(
                "nvcc warning : Cannot find valid GPU for '-arch=native'\n#$ ptxas -arch=sm_990"
            ),
        },
        [.., input, _, output] if has("-E") => {
            let input = fs::read_to_string(input).unwrap();
            let source = input.split('"').nth(1).unwrap();
            let text = fs::read_to_string(source).unwrap_or_default();
            fs::write(output, format!("# 1 {source:?}\n{text}{input}")).unwrap();
        }
        [.., output] if has("--fatbin") => {
            for number in architectures {
                fs::write(
                    format!("cuda-driver-unit.compute_{number}.ptx"),
                    ptx(number),
                )
                .unwrap();
            }
            // A header, and one entry of 48 bytes with nothing in it.
            let fatbin = [
                0xBA55_ED50,
                0x10_0001,
                48,
                0,
                1,
                48,
                0,
                0,
                0,
                0,
                0,
                0,
                0,
                0,
                0,
                0,
            ];
            fs::write(output, fatbin.map(u32::to_le_bytes).concat()).unwrap();
        }
        [.., _, _, output] => {
            if let (true, Ok(seconds)) = (has("--keep"), env::var("COMPILE_SECONDS")) {
                thread::sleep(Duration::from_secs(seconds.parse().unwrap()));
            }
            fs::write(output, ptx(architectures.next().unwrap())).unwrap();
        }
        _ => return false,
    }
    true
}
