// Package kinds registers the kinds of resource.
package kinds

import (
	"github.com/nodetend/nodetend/internal/host/resource"
	"github.com/nodetend/nodetend/internal/host/resource/absent"
	"github.com/nodetend/nodetend/internal/host/resource/account"
	"github.com/nodetend/nodetend/internal/host/resource/artifact"
	"github.com/nodetend/nodetend/internal/host/resource/check"
	"github.com/nodetend/nodetend/internal/host/resource/crio"
	"github.com/nodetend/nodetend/internal/host/resource/file"
	"github.com/nodetend/nodetend/internal/host/resource/kernelargs"
	"github.com/nodetend/nodetend/internal/host/resource/kubeadm"
	"github.com/nodetend/nodetend/internal/host/resource/kubelet"
	"github.com/nodetend/nodetend/internal/host/resource/line"
	"github.com/nodetend/nodetend/internal/host/resource/module"
	"github.com/nodetend/nodetend/internal/host/resource/osimage"
	"github.com/nodetend/nodetend/internal/host/resource/packages"
	"github.com/nodetend/nodetend/internal/host/resource/service"
	"github.com/nodetend/nodetend/internal/host/resource/sysctl"
	"github.com/nodetend/nodetend/internal/host/resource/trust"
	"github.com/nodetend/nodetend/internal/host/resource/unit"
	"github.com/nodetend/nodetend/internal/host/resource/volatile"
)

// All is every kind of resource, in the order in which each step visits them.
var All = []resource.Kind{
	artifact.Kind{}, // First, because it gives files their bytes.
	osimage.Kind{},  // Before the packages, which it may take over, and the kernel arguments, which build on its deployment.
	packages.Kind{}, // Early, because its way back comes before any check.
	account.Kind{},  // Early, because accounts own files.
	file.Kind{},
	unit.Kind{},
	line.Kind{},
	account.Keys{},
	crio.Kind{},
	absent.Kind{},
	kernelargs.Kind{},
	service.Kind{},
	check.Kind{},
	module.Kind{}, // Before the sysctls that modules bring.
	sysctl.Kind{},
	trust.Kind{},
	kubeadm.Kind{}, // Before the kubelet, whose settings it may bring back.
	kubelet.Kind{}, // Late, since it may stop the kubelet.
	volatile.Kind{},
}
