package snapshot

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/vincent-petithory/dataurl"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodetend/nodetend/internal/machineconfig/provenance"
)

// scrubber takes contents out of objects. It walks their JSON, so that a field of any version or release is met.
// Where users write freely, only what is known to be harmless stays.
type scrubber struct {
	redact func(string) string
	// key is never stored, so a stand-in shows that two contents differ, and cannot be used to guess either.
	key []byte
}

func newScrubber(from *Snapshot, redact func(string) string) *scrubber {
	s := &scrubber{key: []byte(rand.Text())}
	arguments := s.withholdArguments(from)
	s.redact = func(text string) string { return hidePaths(HideCredentials(redact(arguments.Replace(text)))) }
	return s
}

var (
	// structural are the keys of a config, a policy or a FileSource whose values name things or choose among a few words.
	structural = regexp.MustCompile(`^(path|name|version|state|os|arch|sha256|member|absent|exclusive|restartOn|reloadOn|user|group|groups|target|device|format|label|operator|namespace|pools)$`)
	// freeFields hold a user's commands, addresses, queries and settings in objects that are otherwise kept.
	freeFields = regexp.MustCompile(`^(command|url|query|headers?)$`)
	// droppedFields are read by no rule.
	droppedFields = []string{
		"kubeletConfig", "containerRuntimeConfig", "inlineVolumeSpec", "attachmentMetadata", "extra", "ephemeralContainers", "securityContext",
	}
	knownAnnotation = regexp.MustCompile(`^(([\w.-]+\.)?(machineconfiguration\.openshift\.io|machine\.openshift\.io|nodetend\.io)|metal3\.io)/`)
	// stateKey and stateValue are how operators word their claims.
	stateKey   = regexp.MustCompile(`(?i)stat(e|us)|drain|paus|cordon|reboot|mainten|remediat|disrupt|terminat|fenc|upgrad`)
	stateValue = regexp.MustCompile(`(?i)^[a-z_-]{0,30}(drain|paus|cordon|reboot|done|progress|mainten|remediat|complet|upgrad)[a-z_-]{0,30}$`)
	plainWord  = regexp.MustCompile(`(?i)^(|true|false|no|0|idle|none|disabled)$`)
	// itemDigest ends the origins' key for an SSH key or a kernel argument. It has no secret key, so a guess could be checked against it.
	itemDigest = regexp.MustCompile(`^~item/.*/[0-9a-f]+/\d+$`)
)

func (s *scrubber) standIn(text string) string {
	mac := hmac.New(sha256.New, s.key)
	mac.Write([]byte(text))
	return "withheld-" + hex.EncodeToString(mac.Sum(nil)[:6])
}

// object scrubs an object's JSON.
func (s *scrubber) object(text []byte, typ metav1.TypeMeta) (*jsonTree, error) {
	object := &jsonTree{}
	if err := json.Unmarshal(text, &object.fields); err != nil {
		return nil, err
	}
	object.fields["apiVersion"], object.fields["kind"] = textTree(typ.APIVersion), textTree(typ.Kind)
	switch typ.Kind {
	case "HostConfig", fileSourceKind.Kind:
		s.keepKnown(object.at("spec", "config"), configShape)
		s.withhold("", object.at("spec"))
	case operatorKind.Kind:
		// Of all that operators put there, a rule reads only the pools' quotations of their nodes.
		name := object.at("metadata", "name")
		object.at("status", "extension").keepFields(func(_ string, value *jsonTree) bool {
			return name != nil && *name.text == "machine-config" && value != nil && value.text != nil && strings.Contains(*value.text, " is reporting: ")
		})
	case configKind.Kind:
		s.keepKnown(object.at("spec", "config"), configShape)
		s.withhold("", object.at("spec", "config"))
	case podKind.Kind:
		if volumes := object.at("spec", "volumes"); volumes != nil {
			volumes.items = slices.DeleteFunc(volumes.items, func(volume *jsonTree) bool { return volume.at("emptyDir") == nil })
		}
	}
	s.clean("", object)
	return object, nil
}

// withhold replaces every text in a config but its structure. A stand-in is as valid as what it stands for.
func (s *scrubber) withhold(key string, t *jsonTree) {
	if t == nil || t.withheld || t.fields != nil && key == "matchLabels" {
		return
	}
	for _, field := range []string{"compression", "verification", "httpHeaders"} {
		delete(t.fields, field)
	}
	// A key is a name only in a selector's term, and in a reference to a Secret or a ConfigMap.
	names := t.at("operator") != nil || t.at("name") != nil && t.at("namespace") != nil
	for field, value := range t.fields {
		if !names || field != "key" && field != "values" || value != nil && value.fields != nil {
			s.withhold(field, value)
		}
	}
	for _, item := range t.items {
		s.withhold(key, item)
	}
	if t.text != nil && *t.text != "" && !structural.MatchString(key) {
		t.withholdAs(s.standInFor(key, *t.text))
	}
}

func (s *scrubber) standInFor(key, text string) string {
	switch {
	case key == "contents":
		return "# " + s.standIn(text) + "\n"
	case key == "sshAuthorizedKeys":
		return "ssh-ed25519 " + s.standIn(text)
	case key != "source" && key != "url":
		return s.standIn(text)
	case !strings.HasPrefix(text, "data:") && strings.Contains(text, "://"):
		return "https://" + s.standIn(text) + ".invalid/"
	}
	if _, err := dataurl.DecodeString(text); err != nil {
		return s.standIn(text)
	}
	return "data:," + s.standIn(text)
}

// clean redacts every text of an object, and cuts down the fields that may hold anything.
func (s *scrubber) clean(key string, t *jsonTree) {
	if t == nil {
		return
	}
	s.cutDown(key, t)
	for field, value := range t.fields {
		if value == nil || slices.Contains(droppedFields, field) {
			delete(t.fields, field)
		} else {
			s.clean(field, value)
		}
	}
	for _, item := range t.items {
		s.clean(key, item)
	}
	switch {
	case t.text == nil || *t.text == "" || t.withheld:
	case freeFields.MatchString(key):
		t.withholdAs(s.standInFor(key, *t.text))
	case strings.Contains(key, "nodetend.io/") && strings.ContainsAny((*t.text)[:1], "{["):
		*t.text = s.cleanRecord(key, *t.text)
	default:
		*t.text = s.redact(*t.text)
	}
}

// cleanRecord is for an annotation of nodetend's, which must stay JSON.
func (s *scrubber) cleanRecord(key, text string) string {
	record := &jsonTree{}
	if json.Unmarshal([]byte(text), record) != nil {
		return s.redact(text)
	}
	if supplies := record.at("supplies"); key == provenance.Key && supplies != nil {
		for _, parts := range supplies.fields {
			if parts != nil {
				parts.items = slices.DeleteFunc(parts.items, func(part *jsonTree) bool {
					return part == nil || part.text == nil || itemDigest.MatchString(*part.text)
				})
			}
		}
	}
	s.clean("", record)
	cleaned, _ := json.Marshal(record) // It was JSON.
	return string(cleaned)
}

func (s *scrubber) cutDown(key string, t *jsonTree) {
	switch key {
	case "annotations":
		for name, value := range t.fields {
			if value == nil || value.text == nil || harmlessAnnotation(name, *value.text) {
				continue
			}
			if lock, is := readLock(*value.text); is {
				names, _ := json.Marshal(lock) // Text always encodes.
				value.withholdAs(string(names))
			} else {
				value.withholdAs(s.standIn(*value.text))
			}
		}
	case "providerSpec":
		t.at("value").keepFields(func(field string, value *jsonTree) bool {
			if value == nil || value.fields == nil {
				return (field == "kind" || field == "apiVersion") && value != nil && value.text != nil
			}
			value.keepFields(func(part string, _ *jsonTree) bool { return part == "name" || part == "namespace" })
			return namesSecret(field)
		})
	case "certificate": // A rule reads only whether a request has one.
		if t.text == nil || *t.text != "" {
			t.withholdAs(base64.StdEncoding.EncodeToString([]byte("withheld")))
		}
	case "providerStatus":
		t.keepFields(func(field string, _ *jsonTree) bool { return field == "conditions" })
		s.keepKnown(t.at("conditions"), reflect.TypeFor[[]Condition]())
	case "terminated":
		if message := t.at("message"); message != nil && message.text != nil {
			*message.text = LastWords(s.redact(*message.text))
		}
	}
}

func harmlessAnnotation(name, value string) bool {
	return knownAnnotation.MatchString(name) || plainWord.MatchString(value) || stateKey.MatchString(name) && stateValue.MatchString(value)
}
