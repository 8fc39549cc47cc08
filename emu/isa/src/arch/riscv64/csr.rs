//! The numbers of control and status registers, from the privileged manual's "CSR Listing".

/// Declares a constant for each register, and [`name`].
macro_rules! registers {
    ($($constant:ident $name:literal $number:literal;)*) => {
        $(pub const $constant: u16 = $number;)*

        pub(super) fn name(number: u16) -> Option<&'static str> {
            match number {
                $($constant => Some($name),)*
                _ => None,
            }
        }
    };
}

registers! {
    FFLAGS "fflags" 0x001;
    FRM "frm" 0x002;
    FCSR "fcsr" 0x003;
    VSTART "vstart" 0x008;
    VXSAT "vxsat" 0x009;
    VXRM "vxrm" 0x00a;
    VCSR "vcsr" 0x00f;
    SSP "ssp" 0x011;
    SEED "seed" 0x015;
    SSTATUS "sstatus" 0x100;
    SATP "satp" 0x180;
    MSTATUS "mstatus" 0x300;
    MISA "misa" 0x301;
    MCYCLE "mcycle" 0xb00;
    MINSTRET "minstret" 0xb02;
    CYCLE "cycle" 0xc00;
    TIME "time" 0xc01;
    INSTRET "instret" 0xc02;
    VL "vl" 0xc20;
    VTYPE "vtype" 0xc21;
    VLENB "vlenb" 0xc22;
    MVENDORID "mvendorid" 0xf11;
    MARCHID "marchid" 0xf12;
    MIMPID "mimpid" 0xf13;
    MHARTID "mhartid" 0xf14;
}

/// The last of the counters, which start at [`CYCLE`].
pub const HPMCOUNTER31: u16 = 0xc1f;

/// "CSR Address Mapping Conventions": the top two bits tell this, and the next two the lowest mode with access.
pub(super) fn is_read_only(number: u16) -> bool {
    number >> 10 == 0b11
}

pub(super) fn is_for_user_mode(number: u16) -> bool {
    number >> 8 & 0b11 == 0
}
