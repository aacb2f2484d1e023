#[cuda_driver::kernels(Kernels, file = "kernels/members.cu")]
unsafe extern "C" {
    #[link_name = "each<local()::Local>"]
    fn each();
}

fn main() {}
